"""What a model's answers rest on. Only its export is asked, so all of this suits any learner."""
