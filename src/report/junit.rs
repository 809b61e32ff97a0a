//! The summary as JUnit XML, with one case for each gate.

use std::io;

use perfscale_engine::model::{GateResult, Summary};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::outcome::{Outcome, Word, is_search, remark, title};
use super::text::Text;

struct Case {
    name: String,
    /// `failure`, `error` or `skipped`; `None` if it passed.
    flaw: Option<&'static str>,
    message: String,
}

/// A gate that only warns is shown as skipped when it does not hold: JUnit has nothing else between passed and failed.
fn of_gate(gate: &GateResult) -> Case {
    Case {
        name: format!("{} {}", gate.metric, gate.expr),
        flaw: (!gate.passed).then_some(if gate.fails_the_run() { "failure" } else { "skipped" }),
        message: [format!("actual {}", gate.actual_text())]
            .into_iter()
            .chain(remark(gate))
            .collect::<Vec<_>>()
            .join(" "),
    }
}

/// The run has a case of its own where its gates do not tell how it ended.
fn cases(summary: &Summary) -> Vec<Case> {
    // Those of a search are about its last trial, which may have been meant to fail.
    let mut cases: Vec<_> = summary.thresholds.results.iter().filter(|_| !is_search(summary)).map(of_gate).collect();
    let Outcome { word, reasons } = Outcome::of(summary);
    let flaw = match word {
        Word::Aborted | Word::Incomplete => Some("error"),
        Word::Deferred => Some("skipped"),
        _ => (!summary.faults.is_empty()).then_some("failure"),
    };
    if flaw.is_some() || cases.is_empty() {
        cases.push(Case {
            name: "the run".to_owned(),
            flaw,
            message: format!("{word}: {}", reasons.join(if word == Word::Found { " " } else { "; " })),
        });
    }
    cases
}

pub fn render(summary: &Summary) -> io::Result<String> {
    let (cases, name, time) = (cases(summary), title(summary), format!("{:.3}", summary.meta.duration_s));
    let count = |flaw| cases.iter().filter(|case| case.flaw == Some(flaw)).count().to_string();
    let (tests, [failures, errors, skipped]) = (cases.len().to_string(), ["failure", "error", "skipped"].map(count));
    let totals = [("name", name), ("tests", &tests), ("failures", &failures), ("errors", &errors), ("time", &time)];
    let timestamp = summary.meta.started_at.split(['.', 'Z']).next().unwrap_or_default();

    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        let suite =
            suite.with_attributes([("skipped", &*skipped), ("timestamp", timestamp)]).write_inner_content(|xml| {
                cases.iter().try_for_each(|case| write_case(xml, name, case))?;
                xml.create_element("system-out")
                    .write_text_content(BytesText::new(&Text(summary).to_string()))
                    .map(drop)
            });
        suite.map(drop)
    })?;
    Ok(String::from_utf8_lossy(&xml.into_inner()).into_owned() + "\n")
}

fn write_case(xml: &mut Writer<Vec<u8>>, suite: &str, Case { name, flaw, message }: &Case) -> io::Result<()> {
    let case = xml.create_element("testcase").with_attributes([("classname", suite), ("name", name), ("time", "0")]);
    let case = case.write_inner_content(|xml| {
        let inside =
            xml.create_element(flaw.unwrap_or("system-out")).with_attributes(flaw.map(|_| ("message", &**message)));
        inside.write_text_content(BytesText::new(message)).map(drop)
    });
    case.map(drop)
}
