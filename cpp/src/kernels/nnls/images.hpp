// The effects of directions on the residual, and an orthonormal basis for those of the free ones.
//
// An image has an entry per row of A and, with l2, one per variable. So l2 needs no matrix, and
// with few rows a step costs O(k) for each free variable, however large k is.
#pragma once

#include "kernels/nnls/triangle.hpp"

namespace partialmin::kernels {
namespace {

/// |Ax - b|^2 / 2 + sum((root_l2 x)^2) / 2 + linear . x. Vectors are padded.
struct Objective {
    Tile rows;              ///< [A b].
    const double* noise;    ///< The norm of the error in each of its columns.
    const double* root_l2;  ///< Null for none, like `linear`.
    const double* linear;
    double blur;  ///< If A is the root of a Gram matrix, the share of a column that is unknown.
};

class Images {
public:
    Images(const Objective& objective, Workspace& workspace)
        : objective_(objective),
          size_(objective.rows.columns - 1),
          columns_(workspace.zero_tile(size_ + 1, objective.rows.rows)),
          length_(columns_.stride + (objective.root_l2 != nullptr ? padded(size_) : 0)),
          // Each row holds a vector of the basis, and then its row of R by variable.
          triangle_(workspace.tile(min(size_, length_) + 1, length_ + size_), workspace),
          norms_(workspace.zeros<double>(padded(size_ + 1))) {
        for (Index j = 0; j <= size_; ++j) {
            for (Index i = 0; i < columns_.columns; ++i) columns_[j][i] = objective.rows[i][j];
            const double root =
                objective.root_l2 != nullptr && j < size_ ? objective.root_l2[j] : 0;
            norms_[j] = sqrt(dot(columns_[j], columns_[j], columns_.columns) + root * root);
        }
    }

    [[nodiscard]] Index length() const { return length_; }

    /// Of each column, and then of b.
    [[nodiscard]] const double* norms() const { return norms_; }
    [[nodiscard]] Index rank() const { return triangle_.size(); }
    [[nodiscard]] Index variable_at(Index position) const {
        return triangle_.column_at(position) - length_;
    }
    [[nodiscard]] const Triangle& triangle() const { return triangle_; }

    /// A direction + of_target * b.
    void find_image(const double* direction, double of_target, double* image) const {
        for (Index at = 0; at < columns_.stride; at += step) {
            store(image + at, of_target * load(columns_[size_] + at));
        }
        for (Index j = 0; j < size_; ++j) {
            if (direction[j] != 0) add_multiple(image, direction[j], columns_[j], columns_.stride);
        }
        for (Index at = 0; columns_.stride + at < length_; at += step) {
            store(image + columns_.stride + at,
                  load(objective_.root_l2 + at) * load(direction + at));
        }
    }

    /// The gradient, without the linear term.
    void find_gradient(const double* residual, double* gradient) const {
        for (Index at = 0; at < size_; at += step) {
            const Doubles of_l2 =
                objective_.root_l2 == nullptr
                    ? Doubles{}
                    : load(objective_.root_l2 + at) * load(residual + columns_.stride + at);
            store(gradient + at, of_l2);
        }
        for (Index i = 0; i < columns_.columns; ++i) {
            add_multiple(gradient, residual[i], objective_.rows[i], size_);
        }
        if (size_ < padded(size_)) gradient[size_] = 0;  // That of b.
    }

    /// Takes from an image its components in the basis, and returns the norm of the rest.
    double orthogonalise(double* image, double* components) const {
        const Tile basis = triangle_.rows();
        for (Index i = 0; i < basis.rows; ++i) components[i] = 0;
        // What the first round leaves may be mostly its own rounding.
        for (int round = 0; round < 2; ++round) {
            for (Index i = 0; i < basis.rows; ++i) {
                const double component = dot(basis[i], image, length_);
                components[i] += component;
                add_multiple(image, -component, basis[i], length_);
            }
        }
        return sqrt(dot(image, image, length_));
    }

    void subtract(const double* components, double* image) const {
        const Tile basis = triangle_.rows();
        for (Index i = 0; i < basis.rows; ++i)
            add_multiple(image, -components[i], basis[i], length_);
    }

    /// Takes what orthogonalise() left of a variable's image.
    void append(Index variable, const double* rest, double distance, const double* components) {
        const Tile basis = triangle_.rows();
        double* row = triangle_.spare_rows()[0];
        for (Index at = 0; at < basis.stride; at += step) {
            store(row + at, at < length_ ? load(rest + at) / distance : Doubles{});
        }
        for (Index i = 0; i < basis.rows; ++i) basis[i][length_ + variable] = components[i];
        row[length_ + variable] = distance;
        triangle_.append(length_ + variable, 1 / distance);
    }

    void remove(Index variable) {
        Index position = 0;
        while (variable_at(position) != variable) ++position;
        triangle_.remove(position);
    }

    void clear() { triangle_.clear(); }

    [[nodiscard]] bool is_full() const { return triangle_.spare_rows().rows <= 1; }

private:
    const Objective& objective_;
    Index size_;
    Tile columns_;
    Index length_;
    Triangle triangle_;
    double* norms_;
};

}  // namespace
}  // namespace partialmin::kernels
