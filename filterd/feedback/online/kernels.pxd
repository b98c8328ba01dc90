cpdef count_buckets(const unsigned int[::1] buckets, float[::1] counts)

cpdef sum_squared_idf(const unsigned int[::1] buckets, const unsigned char[::1] squared_idf, double[::1] sums, int bits)

cpdef double sum_weights(
    const unsigned int[::1] buckets, const float[::1] weights, const double[::1] scales, int bits
) except? -1

cpdef add_to_weights(
    const unsigned int[::1] buckets,
    float[::1] weights,
    const unsigned char[::1] squared_idf,
    const double[::1] scales,
    double step,
    int bits,
)
