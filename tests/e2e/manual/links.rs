//! Every link between the pages leads to a page, and to a heading in it.

use fence_tests::project_root;

fn anchor(heading: &str) -> String {
    let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    text.replace(|letter: char| !(letter.is_alphanumeric() || "-_".contains(letter)), "")
}

#[test]
fn no_link_is_broken() {
    let folders = [project_root().to_owned(), project_root().join("docs")];
    let files =
        folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|it| it.unwrap().path());
    let (mut broken, mut count) = (Vec::<String>::new(), 0);
    for page in files.filter(|file| file.extension().is_some_and(|it| it == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_it = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == place)
            };
            if !target.exists()
                || !(place.is_empty() || std::fs::read_to_string(target).is_ok_and(has_it))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
            count += 1;
        }
    }
    assert!(broken.is_empty() && count > 100, "{broken:#?}");
}
