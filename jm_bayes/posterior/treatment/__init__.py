"""Treatment effects: means, contrasts between arms, and imputation of missed visits."""
