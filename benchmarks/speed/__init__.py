"""Compares fedid's speed with the fastest CPU baseline, in one run: python -m benchmarks.speed"""
