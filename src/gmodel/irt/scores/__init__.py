"""Tables of IRT scores, whose likelihood is rebuilt from their standard errors."""
