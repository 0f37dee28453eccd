description: The NeurIPS 2020 Education Challenge data, from Eedi (Wang et al., 2021).
source: data/nips_edu
how_to_get: >-
  Download https://dqanonymousdata.blob.core.windows.net/neurips-public/data.zip (657 MB)
  and put it in that folder, packed or not. Check its licence before you use it.
