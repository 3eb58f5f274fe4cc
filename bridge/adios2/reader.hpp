// The engine that reads. It takes the streams of any writer, whether that uses ADIOS2 or not.
#pragma once

#include "attributes.hpp"
#include "parts.hpp"
#include "stream.hpp"

namespace slabwire {

class Reader final : public Stream {
  public:
    using Stream::Stream;

    ~Reader() override {
        if (reader) slabwire_reader_abort(&reader);
    }

    adios2::StepStatus BeginStep(adios2::StepMode, float timeout) override {
        if (is_in_step) refuse("BeginStep was called within a step; call EndStep first");
        if (!reader) {
            const slabwire_place place = find_place();
            check(slabwire_reader_open(&reader, coupling.c_str(), job.c_str(), source.c_str(), policy, &place, settings.c_str()));
        }
        const int status = slabwire_next(reader, timeout, &step);
        if (status == SLABWIRE_TIMEOUT) return adios2::StepStatus::NotReady;
        if (status == SLABWIRE_END) return adios2::StepStatus::EndOfStream;
        check(status);
        define_all();
        is_in_step = true;
        return adios2::StepStatus::OK;
    }

    void EndStep() override {
        if (std::exchange(is_in_step, false)) parts.end_step(reader);
    }

    size_t CurrentStep() const override { return step.index; }

    void DoClose(int) override {
        is_in_step = false;
        remove_variables();
        if (reader) check(slabwire_reader_close(&reader));
    }

    // A global array is one block, since a reader does not hear how the writer's ranks hold it.
    adios2::MinVarInfo *MinBlocksInfo(const std::string &name, size_t) const override {
        const Known &own = find(name);
        const bool has_shape = own.kind == adios2::ShapeID::GlobalArray || own.kind == adios2::ShapeID::LocalValue;
        auto found = std::make_unique<adios2::MinVarInfo>(static_cast<int>(own.origin.size()), has_shape ? own.shape.data() : nullptr);
        found->Step = step.index;
        found->WasLocalValue = false;
        found->IsValue = own.kind == adios2::ShapeID::GlobalValue || own.kind == adios2::ShapeID::LocalValue;
        const char *values = found->IsValue && own.texts.empty() ? static_cast<const char *>(fetch_whole(name, own)) : nullptr;
        for (size_t place = 0; place < own.blocks.size(); place++) {
            adios2::MinBlockInfo block{};
            block.BlockID = place;
            block.Start = own.blocks[place].start.data();
            block.Count = own.blocks[place].count.data();
            const void *value = values ? static_cast<const void *>(values + place * own.element_size) : own.texts.empty() ? nullptr : &own.texts[place];
            block.BufferP = const_cast<void *>(value);
            found->BlocksInfo.push_back(block);
        }
        return found.release();
    }

    // A deferred Get is performed at once, which ADIOS2 allows.
#define DECLARE(T)                                                                                                          \
    void DoGetSync(adios2::Variable<T> variable, T *values) override { get(variable, values, internals::selection_of(variable)); }     \
    void DoGetDeferred(adios2::Variable<T> variable, T *values) override { get(variable, values, internals::selection_of(variable)); } \
    void DoGetSync(adios2::Variable<T> variable, T *values, const Selection &selection) override { get(variable, values, selection); } \
    void DoGetDeferred(adios2::Variable<T> variable, T *values, const Selection &selection) override { get(variable, values, selection); }
    using Selection = adios2::core::Selection;
    ADIOS2_FOREACH_STDTYPE_1ARG(DECLARE)
#undef DECLARE

  private:
    // Its start and count are in the program's order. A local array's block begins at `first` among the flat elements.
    struct Block {
        Dims start, count;
        size_t first;
    };

    // A variable of the current step.
    struct Known {
        adios2::ShapeID kind;
        size_t element_size;
        // Its shape in the stream, and as the program sees it.
        Dims stored_shape, shape;
        // A zero for each axis.
        Dims origin;
        std::vector<Block> blocks;
        std::vector<const char *> texts;
    };

    slabwire_reader *reader = nullptr;
    slabwire_step step{};
    bool is_in_step = false;
    mutable Parts parts;
    std::map<std::string, Known> known;
    std::set<std::string> warned_about;

    const Known &find(const std::string &name) const {
        if (!is_in_step) refuse(quoted(name) + " was asked for outside a step; read it between BeginStep and EndStep");
        if (!known.count(name)) refuse("step " + std::to_string(step.index) + " has no variable " + quoted(name));
        return known.at(name);
    }

    const void *fetch_whole(const std::string &name, const Known &own) const {
        return parts.fetch(reader, name, Dims(own.stored_shape.size()), own.stored_shape);
    }

    static std::string text_of(const slabwire_variable *variable, const std::string &key) {
        for (size_t i = 0; variable && i < variable->attribute_count; i++) {
            const slabwire_attribute &own = variable->attributes[i];
            if (own.key == key && own.texts && own.count == 1) return own.texts[0];
        }
        return "";
    }

    // As with ADIOS2's own engines, each step defines its variables anew.
    void define_all() {
        remove_variables();
        const slabwire_variable *list = nullptr;
        size_t count = 0;
        check(slabwire_variables(reader, SLABWIRE_FOREVER, &list, &count));
        std::map<std::string, const slabwire_variable *> variables;
        for (size_t i = 0; i < count; i++) variables[list[i].name] = &list[i];
        const auto lookup = [&](const std::string &name) { return variables.count(name) ? variables.at(name) : nullptr; };
        const bool is_from_adios2 = variables.count(ATTRIBUTES);
        for (const auto &[name, variable] : variables) {
            for (size_t i = 0; i < variable->attribute_count; i++) {
                const slabwire_attribute &own = variable->attributes[i];
                if (name == ATTRIBUTES) define_attribute(m_IO, own.key == CARRIED_FILL_VALUE ? FILL_VALUE : own.key, own, text_of(lookup(ATTRIBUTE_TYPES), own.key));
                if (!is_from_adios2) define_attribute(m_IO, name + "/" + own.key, own, "");
            }
            if (!is_from_adios2 || name.rfind("adios2/", 0) != 0) define(name, *variable, lookup(counts_of(name)));
        }
    }

    // They point to this engine, and the IO outlives it.
    void remove_variables() {
        for (const auto &entry : std::exchange(known, {})) m_IO.RemoveVariable(entry.first);
    }

    void define(const std::string &name, const slabwire_variable &variable, const slabwire_variable *counts) {
        const std::string foreign_type = text_of(&variable, TYPE_KEY);
        const int stored_type = variable.type == SLABWIRE_BOOL ? SLABWIRE_UINT8 : variable.type;
        for_each_type([&](auto *type) {
            using T = std::remove_pointer_t<decltype(type)>;
            if (foreign_type != (IS_FOREIGN<T> ? adios2::GetType<T>() : "")) return;
            size_t size = 0;
            check(slabwire_type_size(variable.type, &size));
            const bool fits = std::is_same_v<T, long double> ? size == sizeof(T) : stored_type == element_type<T>();
            if (fits) define<T>(name, known[name] = describe(name, variable, counts, IS_TEXT<T>, size));
        });
        if (!known.count(name) && warned_about.insert(name).second) {
            warn(quoted(name) + " is left out, since ADIOS2 has no type for its records; put each field as a variable");
        }
    }

    Known describe(const std::string &name, const slabwire_variable &variable, const slabwire_variable *counts, bool is_text, size_t element_size) {
        Known own{};
        own.element_size = element_size;
        own.stored_shape.assign(variable.shape, variable.shape + variable.axes);
        const std::string kind = text_of(&variable, KIND_KEY);
        const size_t elements = elements_of(own.stored_shape);
        if (is_text) {
            const char *bytes = static_cast<const char *>(fetch_whole(name, own));
            if (elements == 0 || bytes[elements - 1] != '\0') refuse("the string " + quoted(name) + " does not end with a NUL");
            for (const char *text = bytes; text < bytes + elements; text += std::strlen(text) + 1) own.texts.push_back(text);
        }
        if (kind == LOCAL_ARRAY && variable.axes == 1 && counts && counts->axes == 2 && counts->shape[1] > 0 && counts->type == element_type<size_t>()) {
            const Dims table(counts->shape, counts->shape + 2);
            const size_t *rows = static_cast<const size_t *>(parts.fetch(reader, counts->name, {0, 0}, table));
            own.kind = adios2::ShapeID::LocalArray;
            own.origin.resize(table[1]);
            for (size_t row = 0, first = 0; row < table[0]; first += elements_of(own.blocks[row++].count)) {
                own.blocks.push_back({own.origin, converted(Dims(rows + row * table[1], rows + (row + 1) * table[1])), first});
            }
        } else if (kind == LOCAL_VALUE && variable.axes == 1) {
            own.kind = adios2::ShapeID::LocalValue;
            own.shape = {is_text ? own.texts.size() : elements};
            own.origin = {0};
            for (size_t place = 0; place < own.shape[0]; place++) own.blocks.push_back({{place}, {1}, 0});
        } else {
            own.kind = is_text || variable.axes == 0 ? adios2::ShapeID::GlobalValue : adios2::ShapeID::GlobalArray;
            own.shape = is_text ? Dims{} : converted(own.stored_shape);
            own.origin.resize(own.shape.size());
            own.blocks.push_back({own.origin, own.shape, 0});
        }
        return own;
    }

    template <class T>
    void define(const std::string &name, const Known &own) {
        internals::Variable &variable = internals::of(m_IO.DefineVariable<T>(name));
        // Local values are read as an array, which the public interface cannot define for strings.
        variable.shape_id = own.kind == adios2::ShapeID::LocalValue ? adios2::ShapeID::GlobalArray : own.kind;
        variable.is_single_value = own.kind == adios2::ShapeID::GlobalValue;
        variable.shape = own.shape;
        variable.start = Dims(own.shape.size());
        variable.count = own.kind == adios2::ShapeID::LocalArray && !own.blocks.empty() ? own.blocks[0].count : own.shape;
        variable.available_steps = 1;
        // ADIOS2 asks the engine for the count of a selected block.
        variable.engine = engine;
    }

    // Returns the box that a selection takes, in the program's order, and the block that it lies in.
    Block box_of(const std::string &name, const Known &own, const Selection &selection) const {
        if (selection.GetStepCount() != 1 || selection.GetStepStart() != 0) {
            refuse(quoted(name) + " has a selection of steps, but a stream has only its current one");
        }
        const bool is_by_block = selection.HasBlockSelection() || own.kind == adios2::ShapeID::LocalArray;
        const size_t number = selection.HasBlockSelection() ? selection.GetBlockID() : 0;
        if (is_by_block && number >= own.blocks.size()) {
            refuse(quoted(name) + " has " + std::to_string(own.blocks.size()) + " blocks, and none with the number " + std::to_string(number));
        }
        return is_by_block ? own.blocks[number] : Block{own.origin, own.shape, 0};
    }

    template <class T>
    void get(adios2::Variable<T> variable, T *values, const Selection &selection) {
        const std::string name = variable.Name();
        const Known &own = find(name);
        const Block block = box_of(name, own, selection);
        const bool has_box = selection.GetSelectionType() == adios2::SelectionType::BoundingBox;
        Dims start = converted(has_box ? selection.GetStart() : own.origin);
        const Dims count = converted(has_box ? selection.GetCount() : block.count);
        check_inside(name, count, start, converted(block.count));
        if (own.kind == adios2::ShapeID::LocalValue) start[0] += block.start[0];
        if constexpr (IS_TEXT<T>) {
            for (size_t i = 0; i < elements_of(count); i++) {
                // adios2_reorganize hands over a string that was never constructed, and that must not be assigned "".
                const char *text = own.texts[(start.empty() ? 0 : start[0]) + i];
                if (*text || !values[i].empty()) values[i] = text;
            }
        } else if (elements_of(count) > 0) {
            std::vector<T> cut;
            const T *box = nullptr;
            if (own.kind == adios2::ShapeID::LocalArray) {
                const T *whole = static_cast<const T *>(parts.fetch(reader, name, {block.first}, {elements_of(block.count)}));
                for_each_row(name, count, start, converted(block.count), [&](size_t, size_t in_block) {
                    cut.insert(cut.end(), whole + in_block, whole + in_block + count.back());
                });
                box = cut.data();
            } else {
                box = static_cast<const T *>(parts.fetch(reader, name, start, count));
            }
            if (!selection.HasMemorySelection() || count.empty()) return void(std::copy_n(box, elements_of(count), values));
            for_each_row(name, count, converted(selection.GetMemoryStart()), converted(selection.GetMemoryCount()), [&](size_t in_box, size_t in_array) {
                std::copy_n(box + in_box, count.back(), values + in_array);
            });
        }
    }
};

}  // namespace slabwire
