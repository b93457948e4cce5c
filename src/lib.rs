//! What the page and the JavaScript API share: the form, which checks what a user asks for.

pub mod form;
