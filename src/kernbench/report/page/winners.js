// The fastest implementation of each kernel, over some races. winners.py does it for a whole run.

const geometricMean = (values) => Math.exp(values.reduce((sum, v) => sum + Math.log(v), 0) / values.length);

function winnersOf(races, failed) {
  const groups = groupBy(races, ([{ row }]) => JSON.stringify([row.kernel, row.device]));
  const failures = groupBy(failed, (row) => JSON.stringify([row.kernel, row.device]));
  return [...groups.keys()].sort().map((key) => {
    const summary = winnerOf(groups.get(key));
    return { ...summary, failures: (failures.get(key) ?? []).filter((row) => row.implementation === summary.winner).length };
  });
}

function winnerOf(races) {
  const won = groupBy(races, ([best]) => best.implementation);
  const wins = largest([...won.values()].map((each) => each.length));
  const leaders = [...won.keys()].filter((name) => won.get(name).length === wins);
  return mostBy(leaders.map((name) => summaryOf(name, wins, races)), (summary) => summary.lead);
}

function summaryOf(winner, wins, races) {
  const own = races.map((race) => race.find((each) => each.implementation === winner)).filter(Boolean);
  const compared = own.map(({ row }) => row).filter((row) => row.speedup);
  const others = [...groupBy(own, (each) => each.other).values()];
  const { row } = mostBy(own, (each) => each.row.time);
  return {
    winner, wins, row, kernel: row.kernel, device: row.device, cases: races.length,
    runner_up: (others.length > 1 ? "mostly " : "") + mostBy(others, (same) => same.length)[0].other,
    lead: geometricMean(own.map((each) => each.lead)),
    speedup: distinct(compared.map((each) => each.baseline)).length === 1 ? geometricMean(compared.map((each) => each.speedup)) : null,
    is_tie: own.every((each) => each.is_tie),
  };
}
