"""The zero-shot classifier, which fuses the evidence of words, the DAN and examples."""
