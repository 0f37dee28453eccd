# Fit with R mirt: Rscript fit.R ITEM_TYPE DIMENSIONS ANSWERS_CSV RESULT_CSV
suppressMessages(library(mirt))
arguments <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(arguments[3], header = FALSE)
seconds <- system.time(
  model <- mirt(answers, as.integer(arguments[2]), itemtype = arguments[1], verbose = FALSE)
)[["elapsed"]]
write.csv(coef(model, simplify = TRUE, rotate = "none")$items, arguments[4], row.names = FALSE)
cat(seconds, "\n")
