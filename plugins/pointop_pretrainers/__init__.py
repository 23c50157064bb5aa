"""Shape pretraining (arXiv 2509.25788)."""

from pointop import Register, hookimpl
from pointop_pretrainers.autoencoder import ShapeAutoencoder as ShapeAutoencoder
from pointop_pretrainers.fields import OccupancyVAE, ShortestVectorVAE, SignedDistanceVAE


@hookimpl
def register_pretrainers(register: Register) -> None:
    register("occ-vae", OccupancyVAE)
    register("sdf-vae", SignedDistanceVAE)
    register("sv-vae", ShortestVectorVAE)
