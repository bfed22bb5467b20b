"""`sts embed` on Spark: spark-submit jobs/embed.py --help"""

import sys
from pathlib import Path

# In a checkout the package lies beside jobs/, and need not be installed.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from sts_encoder.cli.jobs import main

main("embed")
