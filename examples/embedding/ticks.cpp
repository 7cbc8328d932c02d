// Refits a windowed model on every tick through the C++ API, and reports how long ticks take.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <partialmin/partialmin.hpp>
#include <random>
#include <vector>

int main() {
    constexpr int features = 8;
    constexpr int window = 10'000;
    constexpr int ticks = 200'000;
    constexpr std::array<double, features> truth = {1, -1, 2, -2, 3, -3, 4, -4};

    partialmin::StreamingGroupedNnls stream(features, {.window = window});
    std::mt19937_64 random(0);
    std::normal_distribution<double> normal;
    std::array<double, features> z{};
    std::array<double, features> coef{};
    std::vector<double> latencies;
    for (int tick = -window; tick < ticks; ++tick) {
        const auto group = static_cast<std::int64_t>(random() % 1000);
        double p = static_cast<double>(group) + normal(random);
        for (int j = 0; j < features; ++j) p += truth[j] * (z[j] = normal(random));

        const auto start = std::chrono::steady_clock::now();
        stream.update(z, p, group, coef);
        const std::chrono::duration<double, std::micro> time =
            std::chrono::steady_clock::now() - start;
        if (tick >= 0) latencies.push_back(time.count());
    }

    std::printf("coefficients:");
    for (const double value : coef) std::printf(" %.0f", value);
    std::ranges::sort(latencies);
    std::printf("\nmicroseconds at the median, 99%% and 99.9%%: %.3f %.3f %.3f\n",
                latencies[ticks / 2], latencies[ticks - ticks / 100],
                latencies[ticks - ticks / 1000]);
}
