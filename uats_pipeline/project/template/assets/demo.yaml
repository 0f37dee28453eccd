description: Simulated students and items, to try the pipeline with no data of your own.
simulate:
  students: 1000
  items: 300
  skills: 6
  responses_per_student: 80
