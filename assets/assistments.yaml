description: ASSISTments 2009-10 skill builder data (Feng, Heffernan and Koedinger, 2009).
source: data/assistments
how_to_get: >-
  Download the skill builder CSV from https://sites.google.com/site/assistmentsdata
  and put it in that folder. Its terms allow research use and no redistribution.
