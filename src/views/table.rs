//! A table of figures. Where it would be too narrow, each row becomes a card, so that no column
//! hides.

use leptos::prelude::*;
use photofinish_protocol::Estimate;

use crate::figures::{self, UNMEASURED};

/// A row's first cell is its heading.
pub fn table(label: &'static str, headings: &[impl ToString], rows: Vec<Vec<AnyView>>) -> AnyView {
    drawn(
        label,
        headings.iter().map(ToString::to_string).collect(),
        rows,
    )
}

fn drawn(label: &'static str, headings: Vec<String>, rows: Vec<Vec<AnyView>>) -> AnyView {
    let row = |cells: Vec<AnyView>| {
        let cell = |(column, content): (usize, AnyView)| match column {
            0 => view! { <th scope="row">{content}</th> }.into_any(),
            _ => view! { <td data-label=headings[column].clone()>{content}</td> }.into_any(),
        };
        view! { <tr>{cells.into_iter().enumerate().map(cell).collect_view()}</tr> }
    };
    let is_wide = headings.len() > 7;
    view! {
        <div class="table" class:wide=is_wide role="group" aria-label=label tabindex="0">
            <table>
                <thead>
                    <tr>
                        {headings
                            .iter()
                            .map(|heading| view! { <th scope="col">{heading.clone()}</th> })
                            .collect_view()}
                    </tr>
                </thead>
                <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
    .into_any()
}

pub fn texts(cells: impl IntoIterator<Item = String>) -> Vec<AnyView> {
    cells.into_iter().map(IntoAny::into_any).collect()
}

/// A figure over its interval.
pub fn estimate(figure: Option<Estimate>, write: fn(f64) -> String) -> AnyView {
    view! {
        {figure.map_or_else(|| UNMEASURED.to_owned(), |figure| write(figure.value))}
        <small>{figure.map(|figure| figures::interval(figure, write))}</small>
    }
    .into_any()
}
