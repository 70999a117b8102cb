// An image has the object's code and constants, then a stub for each function that it imports, and
// then the slots that the stubs jump through:
//
//   [.text] [.rodata ...] [jmp *slot0] [jmp *slot1] [slot0] [slot1]
//
// Every reference is then a distance within the image, so the loader only fills the slots.

#include "Linker.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/Endian.h"

using namespace llvm;

namespace weft::cpu {
namespace {

using File = object::ELF64LEFile;

constexpr size_t kStubBytes = 8, kSlotBytes = 8;

class Linker {
public:
  explicit Linker(StringRef object)
      : file(cantFail(File::create(object))), sections(cantFail(file.sections())),
        table(*find_if(sections, [](const File::Elf_Shdr &section) {
          return section.sh_type == ELF::SHT_SYMTAB;
        })) {}

  Expected<bundle::Image> link(StringRef entry) {
    placeSections();
    placeSymbols(entry);
    writeStubs();
    for (const File::Elf_Shdr &section : sections)
      if (section.sh_type == ELF::SHT_RELA && starts.contains(section.sh_info))
        for (const File::Elf_Rela &relocation : cantFail(file.relas(section)))
          if (Error error = relocate(relocation, starts.at(section.sh_info)))
            return error;
    return std::move(image);
  }

private:
  void padTo(size_t alignment) { image.code.resize(alignTo(image.code.size(), alignment)); }

  void placeSections() {
    for (auto [index, section] : enumerate(sections)) {
      if (section.sh_type != ELF::SHT_PROGBITS || (section.sh_flags & ELF::SHF_ALLOC) == 0)
        continue;
      padTo(std::max<size_t>(section.sh_addralign, 1));
      starts[index] = image.code.size();
      append_range(image.code, cantFail(file.getSectionContents(section)));
    }
    padTo(kSlotBytes);
  }

  /// An import's address is that of its stub.
  void placeSymbols(StringRef entry) {
    StringRef names = cantFail(file.getStringTableForSymtab(table));
    for (const File::Elf_Sym &symbol : cantFail(file.symbols(&table))) {
      StringRef name = cantFail(symbol.getName(names));
      if (symbol.isUndefined() && !name.empty()) {
        addresses.push_back(image.code.size() + image.imports.size() * kStubBytes);
        image.imports.push_back(name.str());
        continue;
      }
      addresses.push_back(starts.lookup(symbol.st_shndx) + symbol.st_value);
      if (name == entry)
        image.entry = addresses.back();
    }
  }

  void writeStubs() {
    // jmp *distance(%rip), and padding that traps. Each stub is equally far from its slot.
    constexpr size_t kJumpBytes = 6;
    std::string stub("\xFF\x25....\xCC\xCC", kStubBytes);
    support::endian::write32le(&stub[2], image.imports.size() * kStubBytes - kJumpBytes);
    for (size_t i = 0; i < image.imports.size(); ++i)
      image.code += stub;
    image.code.append(image.imports.size() * kSlotBytes, 0);
  }

  Error relocate(const File::Elf_Rela &relocation, size_t sectionStart) {
    uint32_t type = relocation.getType(/*isMips64EL=*/false);
    if (type != ELF::R_X86_64_PC32 && type != ELF::R_X86_64_PLT32)
      return createStringError("internal error: a kernel needs the relocation " +
                               file.getRelocationTypeName(type));
    size_t place = sectionStart + relocation.r_offset;
    size_t target = addresses[relocation.getSymbol(/*isMips64EL=*/false)] + relocation.r_addend;
    support::endian::write32le(&image.code[place], target - place);
    return Error::success();
  }

  File file;
  ArrayRef<File::Elf_Shdr> sections;
  const File::Elf_Shdr &table;
  /// Within the image: of the sections that it holds, and of every symbol.
  DenseMap<size_t, size_t> starts;
  std::vector<size_t> addresses;
  bundle::Image image;
};

} // namespace

Expected<bundle::Image> link(StringRef object, StringRef entry) {
  return Linker(object).link(entry);
}

} // namespace weft::cpu
