from kernbench.cli import main

raise SystemExit(main())
