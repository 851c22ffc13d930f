load_from:
  - python_module: odpipeline.defs.definitions
