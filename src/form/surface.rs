//! Where a form is filled in, and so how a mistake in it can be mended.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Surface {
    #[default]
    Page,
    /// A widget whose attributes come from a link.
    Frame,
    /// A widget whose attributes the site's author wrote, so its hub needs no consent.
    Tag,
    /// The options of a call.
    Api,
}

/// What is wrong.
#[derive(Clone, Copy)]
pub(super) enum Mistaken {
    Field,
    /// A part of a link that no field shows.
    Link,
}

impl Surface {
    /// A sentence with a space before it. An app's author needs none.
    pub(super) fn way_out(self, mistaken: Mistaken) -> &'static str {
        match (self, mistaken) {
            (Self::Page, Mistaken::Field) => " Change it under Settings.",
            (Self::Page, Mistaken::Link) => " Correct the link, or choose other lanes.",
            (Self::Frame, _) => " The author of this page can correct it in the frame’s address.",
            (Self::Tag, _) => " The author of this page can correct it in the tag.",
            (Self::Api, _) => "",
        }
    }
}
