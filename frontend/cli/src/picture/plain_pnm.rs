use std::io::{Read, Result};

/// The text of a plain PNM without its comments, which the `image` crate takes only in the header.
pub struct WithoutComments<R> {
    text: R,
    in_comment: bool,
}

impl<R> WithoutComments<R> {
    pub fn new(text: R) -> Self {
        WithoutComments { text, in_comment: false }
    }
}

impl<R: Read> Read for WithoutComments<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let length = self.text.read(buffer)?;
        for byte in &mut buffer[..length] {
            self.in_comment = *byte == b'#' || (self.in_comment && !matches!(byte, b'\n' | b'\r'));
            if self.in_comment {
                *byte = b' ';
            }
        }
        Ok(length)
    }
}
