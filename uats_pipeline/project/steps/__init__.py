"""The work of each step: load, call the library, and describe. `project.plan` says what each may read."""
