//! For a button whose row goes away. The next row's button moves under the pointer, and would get a
//! double click's second.

use web_sys::MouseEvent;

pub fn single_click(mut act: impl FnMut()) -> impl FnMut(MouseEvent) {
    move |click| {
        if click.detail() <= 1 {
            act();
        }
    }
}
