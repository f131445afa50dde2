"""The class-conditional distributions of naive Bayes, each over the features of one kind."""
