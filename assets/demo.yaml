description: Simulated students and items, to try the pipeline with no data of your own.
simulate:
  students: 1500
  items: 300
  skills: 6
  responses_per_student: 90
