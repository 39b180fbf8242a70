"""The maths of TGGC, DST-SGNN and DLinear against SciPy, NumPy and networkx."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import linalg, ndimage, special

from stgraph.nn.decomposition import decompose
from stgraph.nn.fourier_filter import FourierFilter
from stgraph.nn.gegenbauer import gegenbauer, normalised_laplacian
from stgraph.nn.stiefel import StiefelConvolution, eigenvectors, stiefel_basis


def random(*shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize("alpha", [0.5, 1.2, 3.0])
def test_gegenbauer_terms_filter_the_laplacians_spectrum(alpha):
    graphs, signal = random(2, 7, 7).exp(), random(2, 7, 5)
    graphs = graphs + graphs.mT
    terms = gegenbauer(signal, normalised_laplacian(graphs), 6, alpha)
    for sample, graph in enumerate(graphs.numpy()):
        values, vectors = linalg.eigh(nx.normalized_laplacian_matrix(nx.from_numpy_array(graph)).toarray())
        for k, term in enumerate(terms[:, sample]):
            response = vectors * special.eval_gegenbauer(k, alpha, values) @ vectors.T
            np.testing.assert_allclose(term, response @ signal[sample].numpy(), atol=1e-9)


@pytest.mark.parametrize("length", [1, 4, 7, 8, 60])
def test_the_fourier_filter_agrees_with_the_fft(length):
    layer, signal = FourierFilter(3, 4, length, modes=5), random(4, 2, 3, length).float()
    weight = torch.view_as_complex(layer.weight.data.normal_()).numpy()
    spectrum = np.fft.rfft(signal.numpy())[..., :5]
    expected = np.fft.irfft(np.einsum("cbnm,nmco->obnm", spectrum, weight), length)
    np.testing.assert_allclose(layer(signal).detach(), expected, atol=1e-5)


def published_basis(x):
    gram, coupling = x.T @ x, np.maximum(x, 0).T @ x
    root = linalg.inv(linalg.sqrtm(gram))
    basis = x @ root @ linalg.eigh(root @ (gram + coupling.T @ coupling) @ root)[1]
    return basis * np.sign(basis.sum(axis=0))


@pytest.mark.parametrize(("nodes", "rank"), [(30, 8), (9, 5), (2, 1)])
def test_the_stiefel_convolution_is_the_papers_on_an_orthonormal_basis(nodes, rank):
    embeddings, layer = random(3, nodes, rank), StiefelConvolution(nodes, rank, kernels=3).double()
    for x, basis, result in zip(embeddings.numpy(), stiefel_basis(embeddings), layer(embeddings), strict=True):
        expected = published_basis(x)
        np.testing.assert_allclose(basis.T @ basis, np.eye(rank), atol=1e-5)
        np.testing.assert_allclose(basis, expected, atol=1e-5)
        products = np.cumprod(expected.T @ layer.kernels.detach().numpy(), axis=0)
        np.testing.assert_allclose(result.detach(), expected @ (expected.T @ x * products).sum(axis=0), atol=1e-5)


def test_the_eigenvectors_gradient_is_the_true_one_where_eigenvalues_lie_apart():
    root = random(2, 5, 5).requires_grad_()
    guarded, true = (
        torch.autograd.grad((solve(root @ root.mT) * random(5, 5)).sum(), root)
        for solve in (eigenvectors, lambda matrix: torch.linalg.eigh(matrix).eigenvectors)
    )
    torch.testing.assert_close(guarded, true, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("embeddings", [torch.eye(6)[:, :4], torch.ones(6, 4), -torch.ones(6, 4), torch.zeros(6, 4)])
def test_equal_eigenvalues_and_lost_rank_leave_the_gradient_finite(embeddings):
    embeddings = embeddings[None].clone().requires_grad_()
    StiefelConvolution(6, 4, kernels=2)(embeddings).square().sum().backward()
    assert embeddings.grad.isfinite().all()


@pytest.mark.parametrize("span", [1, 4, 5, 25])
def test_the_trend_is_a_centred_moving_average(span):
    series = random(2, 3, 12)
    trend, remainder = decompose(series, span)
    np.testing.assert_allclose(trend, ndimage.uniform_filter1d(series.numpy(), span, mode="nearest"), atol=1e-12)
    torch.testing.assert_close(trend + remainder, series)
