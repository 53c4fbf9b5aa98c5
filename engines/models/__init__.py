"""Model families: each is a short recipe over the shared layers."""
