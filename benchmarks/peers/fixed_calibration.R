# R mirt's fixedCalib: Rscript fixed_calibration.R ANSWERS_CSV RESULT_CSV
# The students who lack the last item are the first cohort, and the items that they answered are the anchors.
suppressMessages(library(mirt))
arguments <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(arguments[1], header = FALSE)
is_first <- is.na(answers[[ncol(answers)]])
is_anchor <- !is.na(unlist(answers[which(is_first)[1], ]))
anchor <- mirt(answers[is_first, is_anchor], 1, verbose = FALSE, TOL = 1e-6)
# fixedCalib takes the anchor's own students and the new ones as one population. Keep only a few of the first.
few <- answers[is_first, is_anchor][1:50, ]
anchor <- mirt(few, 1, pars = mod2values(anchor), TOL = NaN, verbose = FALSE)
seconds <- system.time(
  model <- fixedCalib(answers[!is_first, ], model = 1, old_mod = anchor)
)[["elapsed"]]
write.csv(coef(model, simplify = TRUE)$items, arguments[2], row.names = FALSE)
cat("\n", seconds, "\n")
