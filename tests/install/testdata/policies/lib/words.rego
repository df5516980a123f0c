package lib.words

# Helm deletes "<no value>" from what it renders.
taken := "is taken"
