"""`python -m thetahat`."""

from thetahat.cli import main

raise SystemExit(main())
