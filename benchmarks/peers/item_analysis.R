# The graded response model, and item statistics under the GPCM: Rscript item_analysis.R ANSWERS_CSV RESULT_CSV
# The result has one row for each figure.
suppressMessages(library(mirt))
arguments <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(arguments[1], header = FALSE)
graded <- coef(mirt(answers, 1, "graded", TOL = 1e-6, verbose = FALSE), simplify = TRUE)$items
model <- mirt(answers, 1, "gpcm", TOL = 1e-6, verbose = FALSE)
classical <- itemstats(answers)
fit <- itemfit(model, fit_stats = "infit")
q3 <- residuals(model, type = "Q3", verbose = FALSE)
steps <- t(-graded[, -1] / graded[, 1])
figures <- list(
  grm_slope = graded[, 1], grm_step = steps[!is.na(steps)], mean_mark = classical$itemstats$mean,
  item_rest = classical$itemstats$total.r_if_rm, alpha = classical$overall$alpha, infit = fit$infit,
  outfit = fit$outfit, q3 = q3[lower.tri(q3)],
  marginal_reliability = empirical_rxx(fscores(model, full.scores.SE = TRUE))
)
write.csv(stack(lapply(figures, unname)), arguments[2], row.names = FALSE)
cat(0, "\n")
