import pkgutil

TARGETS = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith(("_", "test_"))]
MAX_INPUT_BYTES = 8192


def mutate_input(corpus, words, generator):
    """A random member of `corpus` with a few ranges replaced."""
    data = bytearray(generator.choice(corpus))
    for _ in range(generator.choice((1, 1, 2, 4, 8))):
        start = generator.randint(0, len(data))
        end = start + generator.choice((0, 0, 0, 1, 1, 4, 20))
        match generator.randrange(8):
            case 0:
                data[start:end] = generator.randbytes(generator.randint(1, 3))
            case 1:
                data[start:end] = bytes([generator.choice(b"\0\t\n\r \"#&'(),-./0:;<=>?@[\\]a{}")])
            case 2:
                data[start:end] *= generator.choice((0, 0, 2, 10, 300))
            case 3 if generator.random() < 0.3:
                del data[start:]
            case 4 | 5 if words:
                data[start:end] = generator.choice(words)
            case _:
                other = generator.choice(corpus)
                offset = generator.randint(0, len(other))
                data[start:end] = other[offset : offset + generator.choice((4, 20, 100))]
    return bytes(data[:MAX_INPUT_BYTES])
