# Rscript score_export.R PARAMETERS ANSWERS RESULT: R mirt's abilities under an exported bank, none of it estimated.
suppressMessages(library(mirt))
paths <- commandArgs(trailingOnly = TRUE)
bank <- read.csv(paths[1], fileEncoding = "UTF-8-BOM")
answers <- read.csv(paths[2], check.names = FALSE)[bank$item_id]
slopes <- grep("^slope_", names(bank), value = TRUE)
types <- ifelse(bank$model == "GPCM", "gpcm", ifelse(bank$model == "GRM", "graded", "3PL"))
values <- mirt(answers, length(slopes), types, pars = "values")
for (row in seq_len(nrow(bank))) {
  steps <- na.omit(as.numeric(bank[row, grep("^intercept_", names(bank))]))
  if (types[row] == "gpcm") steps <- cumsum(steps)
  guessing <- if (is.null(bank$guessing)) 0 else bank$guessing[row]
  given <- c(setNames(as.numeric(bank[row, slopes]), paste0("a", seq_along(slopes))), d = bank$intercept[row], g = guessing)
  if (length(steps)) given <- c(given, setNames(steps, paste0("d", seq_along(steps))))
  own <- values$item == bank$item_id[row] & values$name %in% names(given)
  values$value[own] <- given[values$name[own]]
}
values$est <- FALSE
model <- mirt(answers, length(slopes), types, pars = values, TOL = NaN, verbose = FALSE)
write.csv(fscores(model, rotate = "none", quadpts = if (length(slopes) == 1) 121 else 41)[, 1], paths[3], row.names = FALSE)
