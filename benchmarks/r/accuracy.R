# Run by peers.py: fits each of the requested peers to each sample.
source("peers.R")

paths <- commandArgs(trailingOnly = TRUE)
request <- jsonlite::read_json(paths[1], simplifyVector = TRUE, simplifyDataFrame = FALSE)

fit_all <- function(sample) {
  lapply(request$peers, function(peer) {
    fit <- match.fun(peer)
    tryCatch(fit(sample$estimate, sample$se), error = function(e) list(error = conditionMessage(e)))
  })
}

jsonlite::write_json(lapply(request$samples, fit_all), paths[2], digits = NA, na = "null")
