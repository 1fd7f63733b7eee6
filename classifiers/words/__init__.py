"""From labels to candidates, prompts and the evidence of words."""
