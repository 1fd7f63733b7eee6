"""The Deep Alignment Network of Li et al. (2021): its modules, then its losses.

Two variational autoencoders, one for image features and one for class vectors, share a latent space:

    L = L_VAE + alpha L_CMFR + beta L_VSDM + gamma L_MCDD

Shapes: n samples, f feature dimensions, c class-vector dimensions, d latent dimensions.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...core.arrays import Floats
from .projections import perceptron


@dataclass(frozen=True)
class Gaussian:
    """A diagonal Gaussian for each sample, shape (n, d)."""

    mean: Tensor
    log_variance: Tensor

    @property
    def deviation(self) -> Tensor:
        return (0.5 * self.log_variance).exp()

    def sample(self) -> Tensor:
        return self.mean + self.deviation * torch.randn_like(self.mean)


class Perceptron(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)])

    def forward(self, values: Tensor) -> Tensor:
        return perceptron(values, self.parameters())

    def gaussian(self, values: Tensor) -> Gaussian:
        return Gaussian(*self(values).chunk(2, dim=-1))

    def arrays(self) -> list[Floats]:
        return [weights.detach().cpu().numpy() for weights in self.parameters()]


@dataclass(frozen=True)
class Losses:
    """L_VAE is `reconstruction` plus `divergence`."""

    reconstruction: Tensor
    divergence: Tensor
    cmfr: Tensor
    vsdm: Tensor
    mcdd: Tensor


class DeepAlignmentNetwork(nn.Module):
    def __init__(self, feature_size: int, class_size: int, hidden: int, latent: int) -> None:
        super().__init__()
        self.visual_encoder = Perceptron(feature_size, hidden, 2 * latent)
        self.semantic_encoder = Perceptron(class_size, hidden, 2 * latent)
        self.visual_decoder = Perceptron(latent, hidden, feature_size)
        self.semantic_decoder = Perceptron(latent, hidden, class_size)

    def forward(self, features: Tensor, class_vectors: Tensor) -> Losses:
        """The losses of features (n, f), each paired with its class's vector (n, c)."""
        visual, semantic = self.visual_encoder.gaussian(features), self.semantic_encoder.gaussian(class_vectors)
        visual_code, semantic_code = visual.sample(), semantic.sample()
        return Losses(
            reconstruction=reconstruction(self.visual_decoder(visual_code), features)
            + reconstruction(self.semantic_decoder(semantic_code), class_vectors),
            divergence=divergence(visual) + divergence(semantic),
            # Cross-modal feature reconstruction: each modality is decoded from the other's code.
            cmfr=reconstruction(self.visual_decoder(semantic_code), features)
            + reconstruction(self.semantic_decoder(visual_code), class_vectors),
            vsdm=vsdm(visual, semantic),
            mcdd=mcdd(semantic.mean),
        )


def reconstruction(decoded: Tensor, original: Tensor) -> Tensor:
    """The L1 distance, as a mean over samples."""
    return (decoded - original).abs().sum(dim=1).mean()


def divergence(code: Gaussian) -> Tensor:
    """KL(N(mu, sigma^2) || N(0, I)), as a mean over samples."""
    return 0.5 * (code.mean.square() + code.log_variance.exp() - code.log_variance - 1).sum(dim=1).mean()


def vsdm(visual: Gaussian, semantic: Gaussian) -> Tensor:
    """Visual and semantic distribution matching: the mean of sqrt(||mu_v - mu_a||^2 + ||sigma_v - sigma_a||^2)."""
    gaps = torch.cat([visual.mean - semantic.mean, visual.deviation - semantic.deviation], dim=1)
    distances: Tensor = torch.linalg.vector_norm(gaps, dim=1)
    return distances.mean()


def mcdd(semantic_means: Tensor) -> Tensor:
    """Multi-category distribution dispersion: ||V H V^T / n - I||_F^2, where V (d, n) holds the means and
    H centres them. Dividing by n keeps the spread that it asks for independent of the batch size."""
    centred = semantic_means - semantic_means.mean(dim=0)
    covariance = centred.T @ centred / len(centred)
    return (covariance - torch.eye(len(covariance), device=covariance.device)).square().sum()
