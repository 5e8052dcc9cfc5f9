//! AES-256-SIV (RFC 5297), for values, for tokens and for wrapping keys.
//!
//! It needs no nonce, and one value under one key always gives the same ciphertext. So a repeated command, a replayed
//! workflow and an unchanged row are all recognised by their bytes, and none of those says anything without the key.

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use zeroize::Zeroizing;

use crate::domain::personal::keys::Cipher;
use crate::domain::personal::stored::TAG_BYTES;

pub(super) const KEY_BYTES: usize = 64;

#[derive(Clone)]
pub(super) struct Key(pub(super) Zeroizing<[u8; KEY_BYTES]>);

impl Key {
    fn siv(&self) -> Aes256Siv {
        Aes256Siv::new((&*self.0).into())
    }
}

impl Cipher for Key {
    fn seal(&self, context: &[u8], body: &mut [u8]) {
        let (tag, text) = body.split_at_mut(TAG_BYTES);
        let made = self.siv().encrypt_inout_detached([context], text.into());
        tag.copy_from_slice(&made.expect("only more than 126 headers make it fail"));
    }

    fn open(&self, context: &[u8], body: &mut [u8]) -> bool {
        let Some((tag, text)) = body.split_first_chunk_mut::<TAG_BYTES>() else { return false };
        self.siv().decrypt_inout_detached([context], text.into(), (&*tag).into()).is_ok()
    }
}
