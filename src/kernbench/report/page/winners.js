// The fastest implementation of each kernel, over some races. winners.py does it for a whole run.

const geometricMean = (values) => Math.exp(values.reduce((sum, v) => sum + Math.log(v), 0) / values.length);
const mostBy = (items, scoreOf) => items.reduce((a, b) => (scoreOf(b) > scoreOf(a) ? b : a));

function winnersOf(races) {
  const groups = groupBy(races, ([{ row }]) => JSON.stringify([row.kernel, row.device]));
  return [...groups.keys()].sort().map((key) => winnerOf(groups.get(key)));
}

function winnerOf(races) {
  const won = groupBy(races, ([best]) => best.implementation);
  const wins = largest([...won.values()].map((each) => each.length));
  const leaders = [...won.keys()].filter((name) => won.get(name).length === wins);
  return mostBy(leaders.map((name) => summaryOf(name, wins, races)), (summary) => summary.lead);
}

function summaryOf(winner, wins, races) {
  const own = races.map((race) => race.find((each) => each.implementation === winner)).filter(Boolean);
  const speedups = own.map(({ row }) => row.speedup).filter(Boolean);
  const { row } = mostBy(own, (each) => each.row.time);
  return {
    winner, wins, row, kernel: row.kernel, device: row.device, cases: races.length,
    runner_up: mostBy([...groupBy(own, (each) => each.other).values()], (same) => same.length)[0].other,
    lead: geometricMean(own.map((each) => each.lead)),
    speedup: speedups.length ? geometricMean(speedups) : null,
    is_tie: own.every((each) => each.is_tie),
  };
}
