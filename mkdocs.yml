site_name: thetahat
site_description: Maximum likelihood and pseudo maximum likelihood, with no start values
theme:
  name: mkdocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - A first fit: index.md
  - Guide:
      - Worked problems: worked-problems.md
      - Pseudo likelihood: pseudo-likelihood.md
      - When a fit goes wrong: troubleshooting.md
      - From R and statsmodels: from-r-and-statsmodels.md
      - Intervals and tests: inference.md
      - Prediction and comparison: prediction.md
      - Simulation and the bootstrap: simulation.md
      - Checking the conditions: conditions.md
      - Summaries, plots and reports: reports.md
      - Large data: large-data.md
  - Reference:
      - Model text: language.md
      - Distributions: distributions.md
      - Model functions: functions.md
      - Data and files: files.md
      - Python API: api.md
      - Command line: command-line.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
  - How it works:
      - Methods: methods.md
      - Methods for stages: methods-stages.md
      - Graphs and kernels: kernels.md
      - Architecture: architecture.md
