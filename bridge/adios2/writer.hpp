// The engine that writes.
#pragma once

#include <cmath>

#include "openpmd.hpp"
#include "stream.hpp"

namespace slabwire {

class Writer final : public Stream {
  public:
    using Stream::Stream;

    // A stream that was never closed ends as a failed run.
    ~Writer() override {
        if (writer) slabwire_writer_abort(&writer);
    }

    adios2::StepStatus BeginStep(adios2::StepMode, float) override {
        open();
        check(slabwire_begin_step(writer, NAN));
        is_in_step = true;
        return adios2::StepStatus::OK;
    }

    void EndStep() override {
        if (!is_in_step) refuse("EndStep was called with no step open; call BeginStep first");
        is_in_step = false;
        steps++;
        try {
            finish_step();
        } catch (...) {
            slabwire_abort_step(writer);
            throw;
        }
        check(slabwire_end_step(writer));
    }

    size_t CurrentStep() const override { return is_in_step || steps == 0 ? steps : steps - 1; }

    void PerformPuts() override {}

    // A program that never began a step has one all the same, as in BP5. It may have attributes, or other ranks' values.
    void DoClose(int) override {
        if (steps == 0 && !is_in_step) BeginStep(adios2::StepMode::Append, -1);
        if (is_in_step) EndStep();
        check(slabwire_writer_close(&writer, nullptr));
    }

    // A deferred Put copies at once too, as in SST. ADIOS2's own bindings pass temporary values to it.
#define DECLARE(T)                                                                                      \
    void DoPutSync(adios2::Variable<T> variable, const T *values) override { put(variable, values); } \
    void DoPutDeferred(adios2::Variable<T> variable, const T *values) override { put(variable, values); }
    ADIOS2_FOREACH_STDTYPE_1ARG(DECLARE)
#undef DECLARE

#define DECLARE(T)                                                                                      \
    void DoPut(adios2::Variable<T> variable, adios2::Variable<T>::Span &, bool, const T &) override { \
        refuse(quoted(variable.Name()) + " was put as a span, which ADIOS2 cannot give a plug-in; put it from a buffer"); \
    }
    ADIOS2_FOREACH_PRIMITIVE_STDTYPE_1ARG(DECLARE)
#undef DECLARE

  private:
    // All that a Put has asked for, in Slabwire's order of axes.
    struct Put {
        std::string name;
        adios2::ShapeID kind;
        Dims shape, start, count, memory_start, memory_count;
    };

    slabwire_writer *writer = nullptr;
    bool is_in_step = false;
    size_t steps = 0;
    // The variables of the open step.
    std::set<std::string> names;

    void open() {
        if (writer) return;
        const slabwire_place place = find_place();
        check(slabwire_writer_open(&writer, coupling.c_str(), job.c_str(), &place, settings.c_str()));
        const size_t none = 0;
        slabwire_block empty{};
        empty.data = &none;
        empty.type = SLABWIRE_UINT8;
        empty.axes = 1;
        empty.count = &none;
        for (const std::string &name : {ATTRIBUTES, ATTRIBUTE_TYPES}) {
            if (place.rank == 0) check(slabwire_put_static(writer, name.c_str(), &empty, nullptr, nullptr));
        }
    }

    void finish_step() {
        const std::set<std::string> variables = std::exchange(names, {});
#ifdef ADIOS2_HAVE_DERIVED_VARIABLE
        for (const auto &derived : internals::of(m_IO).derived_variables) {
            refuse(quoted(derived.first) + " is a derived variable, which only ADIOS2's file engines compute; put its values");
        }
#endif
        send_attributes(writer, m_IO, is_column_major);
        OpenPmd(m_IO, writer).describe_step(variables);
    }

    template <class T>
    void put(adios2::Variable<T> variable, const T *values) {
        if (!is_in_step) BeginStep(adios2::StepMode::Append, -1);
        const internals::Variable &own = internals::of(variable);
        const Put put{own.name, own.shape_id, converted(own.shape), converted(own.start), converted(own.count), converted(own.memory_start), converted(own.memory_count)};
        const char *name = put.name.c_str();
#ifdef ADIOS2_HAVE_GPU_SUPPORT
        if (own.memory_space == adios2::MemorySpace::GPU) refuse(quoted(put.name) + " is on a GPU; copy it to the host first");
#endif
        if (put.kind == adios2::ShapeID::JoinedArray && put.shape[0] != adios2::JoinedDim) {
            refuse(quoted(put.name) + " is joined along another axis than its slowest; join it along that one, or give it a global shape");
        }
        if (put.memory_count.size() != put.memory_start.size() || (!put.memory_count.empty() && put.memory_count.size() != put.count.size())) {
            refuse("the memory selection of " + quoted(put.name) + " has other axes than its count; give a start and a count for each");
        }
        if (put.kind == adios2::ShapeID::GlobalArray && (put.start.size() != put.count.size() || put.shape.size() != put.count.size())) {
            refuse("the selection of " + quoted(put.name) + " has other axes than its shape; give a start and a count for each");
        }
        if (IS_FOREIGN<T>) check(slabwire_describe_text(writer, name, TYPE_KEY, variable.Type().c_str()));
        if (put.kind == adios2::ShapeID::LocalArray) check(slabwire_describe_text(writer, name, KIND_KEY, LOCAL_ARRAY.c_str()));
        if (put.kind == adios2::ShapeID::LocalValue) check(slabwire_describe_text(writer, name, KIND_KEY, LOCAL_VALUE.c_str()));
        names.insert(put.name);
        copy(put, values);
    }

    // Each string is appended with a NUL after it, since the ranks' strings may differ in length.
    void copy(const Put &put, const std::string *text) {
        if (text->find('\0') != std::string::npos) refuse("the string " + quoted(put.name) + " has a NUL character; put it as an array of char");
        append(put.name, text->c_str(), SLABWIRE_UINT8, {text->size() + 1});
    }

    template <class T>
    void copy(const Put &put, const T *values) {
        const bool has_ghosts = !put.memory_count.empty();
        slabwire_block block{};
        block.data = values;
        block.type = element_type<T>();
        block.axes = static_cast<int>(put.count.size());
        block.count = put.count.data();
        block.buffer = has_ghosts ? put.memory_count.data() : nullptr;
        block.corner = has_ghosts ? put.memory_start.data() : nullptr;
        switch (put.kind) {
        case adios2::ShapeID::GlobalValue:
            return check(slabwire_put(writer, put.name.c_str(), &block, nullptr, nullptr));
        case adios2::ShapeID::GlobalArray:
            return check(slabwire_put(writer, put.name.c_str(), &block, put.shape.data(), put.start.data()));
        case adios2::ShapeID::LocalArray: {
            // Its blocks may differ on every axis, so they are appended flat.
            std::vector<T> packed(has_ghosts ? elements_of(put.count) : 0);
            if (has_ghosts) {
                for_each_row(put.name, put.count, put.memory_start, put.memory_count, [&](size_t in_box, size_t in_array) {
                    std::copy_n(values + in_array, put.count.back(), packed.begin() + static_cast<ptrdiff_t>(in_box));
                });
            }
            append(put.name, has_ghosts ? packed.data() : values, block.type, {elements_of(put.count)});
            return append(counts_of(put.name), put.count.data(), element_type<size_t>(), {1, put.count.size()});
        }
        default:
            return check(slabwire_append(writer, put.name.c_str(), &block));
        }
    }

    void append(const std::string &name, const void *values, int type, const Dims &count) {
        slabwire_block rows{};
        rows.data = values;
        rows.type = type;
        rows.axes = static_cast<int>(count.size());
        rows.count = count.data();
        check(slabwire_append(writer, name.c_str(), &rows));
    }
};

}  // namespace slabwire
