//! The words in which a row gives its request's fields: in wire order, for every version that the codec reads.
//!
//! The codec trusts the counts in a request, so `wire` first walks each request along its shape.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    /// A number or a UUID, of this many bytes.
    Fixed(usize),
    Flag,
    Text,
    Blob,
    List(&'static Shape),
    /// Short for a list of structs.
    Rows(&'static [Shape]),
    /// In flexible versions, tagged fields follow its own.
    Struct(&'static [Shape]),
    /// A byte that says whether the struct follows.
    Optional(&'static [Shape]),
    Since(i16, &'static Shape),
    Until(i16, &'static Shape),
    /// A tag of the enclosing struct, with its size. The codec reads a tag that it knows without regard to the size on
    /// the wire, so a false size would have it read different counts than this walk did.
    Tag(u32, usize),
}
