load_from:
  - python_module:
      module_name: uats_pipeline.definitions
      location_name: uats_pipeline
