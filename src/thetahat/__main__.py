"""`python -m thetahat`."""

from thetahat_cli import main

raise SystemExit(main())
