"""The nonparametric maximum likelihood estimate of G."""
