//! `ReadAhead` buffers a socket's input, and holds no buffer while the socket is idle.
//!
//! rustls reads 4 KiB at a time, which would take a typical review three system calls.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::io::poll_read_buf;

const BUFFER_BYTES: usize = 16 << 10;

pub struct ReadAhead {
    socket: TcpStream,
    unread: BytesMut,
}

impl ReadAhead {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, unread: BytesMut::new() }
    }

    fn socket(self: Pin<&mut Self>) -> Pin<&mut TcpStream> {
        Pin::new(&mut self.get_mut().socket)
    }
}

impl AsyncRead for ReadAhead {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, out: &mut ReadBuf) -> Poll<Result<()>> {
        let Self { socket, unread } = self.get_mut();
        if unread.is_empty() {
            ready!(socket.poll_read_ready(cx))?;
            let mut buffer = BytesMut::with_capacity(BUFFER_BYTES);
            ready!(poll_read_buf(Pin::new(socket), cx, &mut buffer))?;
            *unread = buffer;
        }
        let count = unread.len().min(out.remaining());
        out.put_slice(&unread[..count]);
        unread.advance(count);
        if unread.is_empty() {
            *unread = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ReadAhead {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<Result<usize>> {
        self.socket().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        pieces: &[IoSlice],
    ) -> Poll<Result<usize>> {
        self.socket().poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<()>> {
        self.socket().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<()>> {
        self.socket().poll_shutdown(cx)
    }
}
