description: Your own exam, with one row per student.
source: data/exam
how_to_get: >-
  The UATS paper's EXAM data is private to iFLYTEK, so put an exam of your own in that folder:
  a sheet of scores or chosen options and, for options, an items.csv with the columns item_id and key.
