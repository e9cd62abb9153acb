"""The assignment step: each sample's nearest centre, and how far away that is."""
