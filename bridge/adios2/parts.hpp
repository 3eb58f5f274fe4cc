// Fetches boxes of the current step. ADIOS2 has no subscriptions, so a box that is asked for once is subscribed to until a
// step goes by without that. Programs that read the same boxes in each step then wait for no round trip.
#pragma once

#include "mapping.hpp"

namespace slabwire {

class Parts {
  public:
    // Returns the elements of a box. They are valid until the step ends.
    const void *fetch(slabwire_reader *reader, const std::string &name, const Dims &start, const Dims &count) {
        const std::string key = name + to_text(start) + to_text(count);
        if (arrays.count(key)) return arrays.at(key)->data;
        std::vector<slabwire_axis> axes;
        for (size_t axis = 0; axis < count.size(); axis++) axes.push_back(SLABWIRE_SLICE(start[axis], start[axis] + count[axis], 1));
        // A later step may have fewer elements or more axes. A subscription to slices is never an error then.
        slabwire_selection *made = nullptr;
        check(slabwire_select(&made, axes.data(), axes.size()));
        const std::unique_ptr<slabwire_selection, Free> selection(made);
        std::unique_ptr<slabwire_array, Free> array(new slabwire_array{});
        const bool has_come = labels.count(key) && slabwire_read(reader, labels.at(key).c_str(), array.get()) == SLABWIRE_OK;
        if (!has_come) check(slabwire_get(reader, name.c_str(), selection.get(), SLABWIRE_FOREVER, array.get()));
        if (Dims(array->shape, array->shape + array->axes) != count) refuse(quoted(name) + " has come with another shape than " + to_text(count));
        if (!labels.count(key) && labels.size() < MAX_SUBSCRIPTIONS) {
            check(slabwire_subscribe_as(reader, (labels[key] = std::to_string(serial++)).c_str(), name.c_str(), selection.get()));
        }
        return (arrays[key] = std::move(array))->data;
    }

    void end_step(slabwire_reader *reader) {
        for (auto own = labels.begin(); own != labels.end();) {
            if (!arrays.count(own->first)) check(slabwire_unsubscribe(reader, own->second.c_str()));
            own = arrays.count(own->first) ? std::next(own) : labels.erase(own);
        }
        arrays.clear();
    }

  private:
    // Further boxes take a round trip in each step.
    static constexpr size_t MAX_SUBSCRIPTIONS = 1024;

    struct Free {
        void operator()(slabwire_selection *selection) const { slabwire_selection_free(&selection); }
        void operator()(slabwire_array *array) const {
            slabwire_array_free(array);
            delete array;
        }
    };

    std::map<std::string, std::string> labels;
    std::map<std::string, std::unique_ptr<slabwire_array, Free>> arrays;
    size_t serial = 0;
};

}  // namespace slabwire
