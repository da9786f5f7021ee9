"""Making arrays with `fusewire.numpy`."""

from like_numpy import agree, generators, sample


def test_asarray(request, device):
    for random in generators(request):
        agree("asarray", sample(random, (2, 3)), on=device)
        agree("asarray", sample(random, (2, 3), "i4"), float, on=device)
        agree("asarray", [[1, 2], [3]], on=device)
