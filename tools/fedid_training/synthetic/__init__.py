"""Synthetic people: the paper's data set, extended with birth dates, typos, namesakes and families."""
