// The exact conditional logit of one list: the chance of its k positives among all subsets of k.
//
// Let each item be taken independently with odds c exp(s). Given that k are taken, the subset has
// the wanted distribution, whatever c. With a c at which about k are expected, that event is
// likely, so the recursion over items and counts holds only probabilities: none can overflow, and
// any that underflows is negligible. Picking the negatives by -s is the same problem, so time and
// memory are those of n min(k, n - k) numbers.
#pragma once

#include "base/workspace.hpp"
#include "kernels/lists/ranked_list.hpp"

namespace partialmin::kernels {
namespace {

class Subsets {
public:
    Subsets(const RankedList& list, Workspace& workspace)
        : list_(list), workspace_(workspace), items_(workspace.take<Item>(list.size)) {
        const Index positives = list.size - list.unranked;
        Index negatives = 0;
        for (Index at = 0; at < list.unranked; ++at) negatives += is_ignored(at) ? 0 : 1;
        count_ = min(positives, negatives);
        if (count_ == 0) return;
        sign_ = positives > negatives ? -1 : 1;
        for (Index i = 0; i < list.size; ++i) {
            const Index at = sign_ > 0 ? i : list.size - 1 - i;
            if (!is_ignored(at)) items_[size_++] = {at, sign_ * list.scores[at]};
        }
        find_odds();
        tilt();
        count_subsets();
    }

    /// Returns the loss, and writes its gradient.
    double loss(double* gradient) const {
        for (Index at = 0; at < list_.size; ++at) gradient[at] = 0;
        if (count_ == 0) return 0;
        // The chances of the observed picks so far, and of all other picks of as many items.
        double observed = 1;
        double others = 0;
        const Index first_chosen = size_ - count_;
        for (Index i = 0; i < size_; ++i) {
            const Item& item = items_[i];
            if (i < first_chosen) {
                gradient[item.at] = sign_ * item.take * item.if_taken;
                observed *= item.leave;
            } else {
                gradient[item.at] = -sign_ * item.leave * item.if_left;
                observed *= item.take;
                others = others * item.take + before(i)[i - first_chosen + 1] * item.leave;
            }
        }
        if (observed > 1e-200) return __builtin_log1p(others / observed);
        double loss = __builtin_log(before(size_)[count_]);
        for (Index i = 0; i < size_; ++i) {
            const double logit = items_[i].gap + __builtin_log(tilt_);
            const double against = i < first_chosen ? logit : -logit;
            loss += max(against, 0.0) + __builtin_log1p(__builtin_exp(-abs(against)));
        }
        return loss;
    }

    void diagonal(double* out) const {
        for (Index at = 0; at < list_.size; ++at) out[at] = 0;
        for (Index i = 0; i < size_; ++i) {
            const Item& item = items_[i];
            out[item.at] = item.take * item.if_taken * (item.leave * item.if_left);
        }
    }

    /// With z the picks and T = sum((z - take) v), an item's product is its variance times the
    /// change in the mean of T if it is taken rather than left. So the recursions also carry the
    /// first moment of T. An item that is certain adds nothing to T, however large its v.
    template <int N>
    void multiply(Columns<N> columns) const {
        using V = Vec<double, N>;
        for (Index at = 0; at < list_.size; ++at) columns.write(list_.rows[at], V{});
        if (count_ == 0) return;
        const Index width = count_ + 1;
        const auto advance = [&](Index i, const double* chances, const V* from, V* to) {
            const Item& item = items_[i];
            const V spread = item.take * item.leave * columns.read(list_.rows[item.at]);
            for (Index j = count_; j > 0; --j) {
                to[j] = item.leave * from[j] + item.take * from[j - 1] +
                        (chances[j - 1] - chances[j]) * spread;
            }
            to[0] = item.leave * from[0] - chances[0] * spread;
        };
        V* earlier = workspace_.take<V>(size_ * width);
        V* later = workspace_.take<V>(width);
        for (Index j = 0; j < width; ++j) earlier[j] = later[j] = V{};
        for (Index i = 0; i + 1 < size_; ++i) {
            advance(i, before(i), earlier + i * width, earlier + (i + 1) * width);
        }
        const double scale = list_.weight / before(size_)[count_];
        for (Index i = size_ - 1; i >= 0; --i) {
            const Item& item = items_[i];
            const auto moment = [&](Index picks) {
                V sum{};
                for (Index j = 0; j <= picks; ++j) {
                    sum += earlier[i * width + j] * after(i + 1)[count_ - picks + j] +
                           before(i)[j] * later[picks - j];
                }
                return sum;
            };
            const V change = item.if_left * moment(count_ - 1) - item.if_taken * moment(count_);
            const Index row = list_.rows[item.at];
            const V own = list_.weight * item.if_taken * item.if_left * columns.read(row);
            columns.write(row, item.take * item.leave * (own + scale * change));
            double* rising = scratch_;
            for (Index j = 0; j < width; ++j) rising[j] = after(i + 1)[count_ - j];
            advance(i, rising, later, later);
        }
    }

private:
    struct Item {
        Index at;    ///< Its place in the list.
        double gap;  ///< Its score, and later that less the k-th largest.
        double take = 0;
        double leave = 0;
        /// The chances that the other items make up the k, over the chance of k in all.
        double if_taken = 0;
        double if_left = 0;
    };

    [[nodiscard]] bool is_ignored(Index at) const { return list_.scores[at] == -infinity<double>; }

    /// [j] is the chance that j of the items before i are taken. [-1] is 0.
    [[nodiscard]] double* before(Index i) const { return before_ + i * (count_ + 2) + 1; }

    /// [j] is the chance that k - j of the items from i on are taken. [k + 1] is 0.
    [[nodiscard]] double* after(Index i) const { return after_ + i * (count_ + 2); }

    /// Sets take : leave to exp(gap), with 1 for the larger.
    void find_odds() {
        scratch_ = workspace_.take<double>(size_ + step);
        double* best = scratch_;  // The k largest so far, falling.
        for (Index j = 0; j < count_; ++j) best[j] = -infinity<double>;
        for (Index i = 0; i < size_; ++i) {
            const double score = items_[i].gap;
            for (Index j = count_ - 1; j > 0; --j) best[j] = max(best[j], min(best[j - 1], score));
            best[0] = max(best[0], score);
        }
        const double pivot = best[count_ - 1];
        for (Index i = 0; i < size_; ++i) scratch_[i] = -abs(items_[i].gap -= pivot);
        exponentiate(scratch_, size_, scratch_);
        for (Index i = 0; i < size_; ++i) {
            items_[i].take = items_[i].gap < 0 ? scratch_[i] : 1;
            items_[i].leave = items_[i].gap < 0 ? 1 : scratch_[i];
        }
    }

    /// Turns the odds into chances. Bisection finds c, which lies within a factor 2 n of 1.
    void tilt() {
        double high = 2 * static_cast<double>(size_);
        double low = 1 / high;
        while (true) {
            double excess = -static_cast<double>(count_);
            for (Index i = 0; i < size_; ++i) {
                scratch_[i] = 1 / (tilt_ * items_[i].take + items_[i].leave);
                excess += tilt_ * items_[i].take * scratch_[i];
            }
            if (abs(excess) <= 2) break;
            (excess > 0 ? high : low) = tilt_;
            tilt_ = sqrt(low * high);
        }
        for (Index i = 0; i < size_; ++i) {
            items_[i].take *= tilt_ * scratch_[i];
            items_[i].leave *= scratch_[i];
        }
    }

    /// to[j] = leave * same[j] + take * neighbour[j] for j up to k.
    PARTIALMIN_INLINE void mix(const Item& item, const double* same, const double* neighbour,
                               double* to) const {
        const double take = item.take;
        const double leave = item.leave;
        const auto mixed = [&]<int N>(Index j) {
            using V = Vec<double, N>;
            const V sum = leave * load<double, N>(same + j) + take * load<double, N>(neighbour + j);
            // The tails would otherwise pass through subnormal numbers, which are slow.
            store(to + j, sum < 1e-290 ? V{} : sum);
        };
        Index j = 0;
        if (count_ >= 2 * step) {
            for (; j + step <= count_ + 1; j += step) mixed.template operator()<step>(j);
        }
        for (; j <= count_; ++j) mixed.template operator()<1>(j);
    }

    PARTIALMIN_INLINE static double dot(const double* a, const double* b, Index count) {
        double sum = 0;
        Index j = 0;
        if (count >= 2 * step) {
            Doubles sums{};
            for (; j + step <= count; j += step) sums = mul_add(load(a + j), load(b + j), sums);
            sum = reduce(sums, plus);
        }
        for (; j < count; ++j) sum += a[j] * b[j];
        return sum;
    }

    void count_subsets() {
        before_ = workspace_.take<double>((size_ + 1) * (count_ + 2));
        after_ = workspace_.take<double>((size_ + 1) * (count_ + 2));
        for (Index j = 0; j < count_ + 2; ++j) before(0)[j - 1] = after(size_)[j] = 0;
        before(0)[0] = after(size_)[count_] = 1;
        for (Index i = 0; i < size_; ++i) {
            const Index back = size_ - 1 - i;
            before(i + 1)[-1] = after(back)[count_ + 1] = 0;
            mix(items_[i], before(i), before(i) - 1, before(i + 1));
            mix(items_[back], after(back + 1), after(back + 1) + 1, after(back));
        }
        const double inverse = 1 / before(size_)[count_];
        for (Index i = 0; i < size_; ++i) {
            items_[i].if_taken = inverse * dot(before(i), after(i + 1) + 1, count_);
            items_[i].if_left = inverse * dot(before(i), after(i + 1), count_ + 1);
        }
    }

    const RankedList& list_;
    Workspace& workspace_;
    Item* items_;  ///< Those that are not ignored, with the k chosen ones last.
    Index size_ = 0;
    Index count_ = 0;  ///< k
    double sign_ = 1;
    double tilt_ = 1;  ///< c
    double* scratch_ = nullptr;
    double* before_ = nullptr;
    double* after_ = nullptr;
};

}  // namespace
}  // namespace partialmin::kernels
