"""Resources: what commands have put up at their targets, and taking it down after a run.

Every process loads what declares them. The rest loads when a resource is first used.
"""
